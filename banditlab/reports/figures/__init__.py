"""What draws each figure: a function `draw_NAME(figure, **data)` of tables and plain values.

A run stores that function's name and its data, so that `banditlab report` can draw it again. The
names and keywords are therefore part of the stored format. No module here imports matplotlib before
it draws, since that takes as long as a small run.
"""
