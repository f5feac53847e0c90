from flowless_cli.main import main

raise SystemExit(main())
