"""The leaderboard, made from records alone. Nothing here imports torch."""
