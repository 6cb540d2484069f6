return {count = call('HINCRBY', key('meta'), 'count:' .. args.name, 1)}
