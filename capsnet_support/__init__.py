"""What attaches to capsnet.py. It needs tensorflow and numpy alone, until a picture is read."""

from capsnet_support.errors import hide_tracebacks_of_import

hide_tracebacks_of_import()
