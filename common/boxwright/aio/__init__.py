"""Small asyncio building blocks that know nothing of boxes."""
