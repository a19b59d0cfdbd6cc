"""Would this policy have beaten production?"""
