-- The blob store has been told of a head, so Redis need not keep it. A newer one stays.

if call('HGET', key('next-heads'), args.project) == args.head then call('HDEL', key('next-heads'), args.project) end
