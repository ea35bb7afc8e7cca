"""What is done to a call's words: redaction, speaker labels and subtitles."""
