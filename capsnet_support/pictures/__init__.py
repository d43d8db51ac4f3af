"""From picture files to a network's input. These modules need the pictures extra."""
