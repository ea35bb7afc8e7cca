"""Carries dialects over WebSocket and HTTP."""
