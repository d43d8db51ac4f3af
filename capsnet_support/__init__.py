"""What capsnet.py imports: data, checkpoints and the console. It needs tensorflow and numpy."""
