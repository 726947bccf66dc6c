"""Where files lie: on a disk, or in object storage."""
