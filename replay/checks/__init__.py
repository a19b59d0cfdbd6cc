"""What a log shows of its own soundness. `evaluate`, `train` and `audit` all run these checks, in their own pass.

An `Inspector` adds each batch to an `Inspection`. A `Diagnosis` holds the faults that it shows, and an `Accountant`
works out how much of one policy's weight they leave unaccounted for.
"""
