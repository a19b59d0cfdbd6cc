"""The default click model: shrunken effects of contexts, of actions and of the two together."""
