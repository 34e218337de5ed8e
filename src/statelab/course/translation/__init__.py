"""Making the translated editions from the English one and gettext catalogues."""
