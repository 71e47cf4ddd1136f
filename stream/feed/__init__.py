"""Watching the feed of transactions as a whole, input by input, and deciding without what is broken.

`symptoms` says what is odd about each row, `baseline` how common that has lately been, and `incidents` when
it has become too common. `monitor` puts them together.
"""
