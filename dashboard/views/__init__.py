"""The pages. Each module declares its own choices, and draws its page when Streamlit runs it as a script."""
