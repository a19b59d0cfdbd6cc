"""What users call. Here SPECs and file names become objects, which the jobs below then work on."""
