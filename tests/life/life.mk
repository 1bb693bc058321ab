# The life cycle of teams and requests, their timeouts, and their costs in great numbers.
