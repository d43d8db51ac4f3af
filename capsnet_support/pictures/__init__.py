"""From picture files to a network's input. All but `kinds` need the pictures extra."""
