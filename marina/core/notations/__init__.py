"""The notations in which a model can be written. Each becomes YAWL XML for the one reader."""
