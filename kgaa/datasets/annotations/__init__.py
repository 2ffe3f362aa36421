"""Files that say which action happened when: tables, ELAN, Label Studio and ActivityNet."""
