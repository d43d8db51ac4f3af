"""What capsnet.py imports. It needs tensorflow and numpy alone, until a picture is read."""
