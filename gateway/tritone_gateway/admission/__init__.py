"""Who may call, and what each caller may use and see."""
