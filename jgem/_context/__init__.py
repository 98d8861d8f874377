"""Context: what moves a label's rate and is not an edge. Every learned event model has it."""
