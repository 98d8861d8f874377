"""Statistical checks of jgem's promises, and of the theory behind it. Run `jgem validate`.

A wheel holds this folder as `jgem._validation`, so its modules import each other relatively.
"""
