"""Reading tables from files, and writing files whole."""
