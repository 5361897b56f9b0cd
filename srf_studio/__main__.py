from srf_studio.cli import main

raise SystemExit(main())
