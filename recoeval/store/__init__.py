"""What is kept on disk: run folders, baselines and reviews, with their migrations."""
