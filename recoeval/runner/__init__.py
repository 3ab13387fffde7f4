"""Plan jobs, execute them and write their folders."""
