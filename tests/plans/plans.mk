# Plans, their lowering and the checker.
