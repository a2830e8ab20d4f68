"""What the rest of the runtime shares: sessions being recorded, warnings, tracebacks, prices."""
