"""The mathematics that the script lacks: quicker layers, other stems and routings, and Muon."""
