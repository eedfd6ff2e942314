"""The public calls. They find the target by its name, and leave the work to the parts below."""
