"""Python's data model: calls, attributes, operators, iteration, generators and unwinding.

What dispatches on a class, and so may inline the user's code, belongs here. These modules import
one another because the protocols are defined in terms of one another.
"""
