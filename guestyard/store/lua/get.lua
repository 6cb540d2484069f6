return load_job(args.id) and {show = args.id} or refuse('not_found')
