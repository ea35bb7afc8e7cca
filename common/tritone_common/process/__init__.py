"""What any of Tritone's processes needs: its event loop, folders, text files and shared counts."""
