"""Everything that knows BIDS: finding, reading and checking inputs, and writing outputs."""
