"""`python -m polyak`."""

from polyak.cli.main import main

raise SystemExit(main())
