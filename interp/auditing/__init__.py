"""The main job: is a model withholding ability, and does an edit bring it back?"""
