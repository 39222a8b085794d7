"""How each committed result was measured, so that it can be measured again."""
