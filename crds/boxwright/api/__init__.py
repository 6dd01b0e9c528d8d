"""The REST API as the gateway and its clients both know it. docs/rest-api.md is the manual."""
