"""Speaker embeddings. `tritone_common.transcript.speakers` turns them into labels."""
