"""Records: what runs leave behind, and all that the leaderboard is made from."""
