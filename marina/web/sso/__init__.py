"""Single sign-on with OpenID Connect, for the portal and the dashboard alike."""
