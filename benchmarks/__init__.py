"""Speed and sensitivity of o2search beside other ways to search the same strain."""
