"""Speaker embeddings. `tritone_common.speakers` turns them into labels."""
