"""Data-quality monitoring of the transaction feed, input by input, and deciding without broken inputs.

`symptoms` says what is odd about each row, `baseline` how common that has lately been, and `incidents` when
it has become too common. `monitor` puts them together.
"""
