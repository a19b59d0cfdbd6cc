"""The policy file. objects ↔ (schema, codec) ↔ parts ↔ (archive) ↔ bytes; `upgrade` maps older parts to today's."""
