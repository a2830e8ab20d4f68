"""The object compiler: Python code on real objects becomes native code, guided by a profile.

`runtime/objects/` gathers the profile, and decides what is compiled and when.
"""
