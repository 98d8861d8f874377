"""Files and other libraries, in and out."""
