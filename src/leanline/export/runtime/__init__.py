"""What a Python export is made of. It may use the standard library, and whatever in leanline uses
no more than that. Tests hold it to the kernels."""
