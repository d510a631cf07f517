"""`drift`: whether stated confidence still holds, for each claim class."""
