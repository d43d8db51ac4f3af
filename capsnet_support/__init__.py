"""What attaches to capsnet.py. It needs tensorflow and numpy alone, until a picture is read."""
