"""The judges that grade answers and passages, and their options."""
